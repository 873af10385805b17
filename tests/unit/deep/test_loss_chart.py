from cvrflow.components.report import charts


def test_a_network_without_a_finished_epoch_is_still_drawn():
    assert charts.loss({"deepfm": [], "fm": [[1.0, 0.3, 0.4]]}, by_second=False).startswith("<svg")
