"""Drawings, saliency maps and the HTML pages."""
