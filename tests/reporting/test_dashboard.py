import io

import numpy as np
from matplotlib.image import imread
from tensorboard.plugins.custom_scalar.layout_pb2 import Layout
from tensorboard.plugins.hparams.metadata import (
    SESSION_START_INFO_TAG,
    parse_session_start_info_plugin_data,
)

from wislstd.reporting import Dashboard, estimate_against_truth


def test_tensorboard_reads_back_all_that_is_written(events, curves, tmp_path):
    with Dashboard(tmp_path) as board:
        for step in range(300):
            board.scalar("value_error/rmse", step, step / 4)
        board.flush()
        assert curves(tmp_path)["value_error/rmse"] == [(step, step / 4) for step in range(300)]
        board.text("verdict", 7, "# not a heading\n<b>nor bold</b>")
        board.figure("picture", 7, estimate_against_truth(np.arange(3.0), np.arange(3.0)))
        board.hyperparameters({"gamma": 0.5, "ridge": None, "log": ["a"]})
    run = events(tmp_path)

    def text(tag):
        return run.Tensors(tag)[0].tensor_proto.string_val[0]

    assert text("verdict") == b"    # not a heading\n    <b>nor bold</b>"
    (image,) = run.Images("picture")
    assert imread(io.BytesIO(image.encoded_image_string)).shape[:2] == (image.height, image.width)
    first_chart = Layout.FromString(text("custom_scalars__config__")).category[0].chart[0]
    assert "value_error" in first_chart.multiline.tag[0]
    content = run.PluginTagToContent("hparams")[SESSION_START_INFO_TAG]
    settings = parse_session_start_info_plugin_data(content).hparams
    assert (settings["gamma"].number_value, settings["log"].string_value) == (0.5, "['a']")
