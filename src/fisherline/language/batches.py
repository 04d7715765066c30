from fisherline.text.batches import batches, divided, map_batches, runs

__all__ = ["batches", "divided", "map_batches", "runs"]
