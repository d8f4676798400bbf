"""TensorBoard, plots and summaries."""
