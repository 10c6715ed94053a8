"""Plain data shared by every other part. Only `data_sample` and `batch` need torch."""
