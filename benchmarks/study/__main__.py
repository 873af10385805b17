import sys

from benchmarks.study import racing, speed

if __name__ == "__main__":
    for part in sys.argv[1:] or ("speed", "racing"):
        {"speed": speed, "racing": racing}[part].main()
