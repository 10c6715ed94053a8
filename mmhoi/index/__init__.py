"""Keeping the embeddings of an archive, and searching them."""
