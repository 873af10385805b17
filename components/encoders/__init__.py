"""Encoders turn a window's levels into what a learner takes."""
