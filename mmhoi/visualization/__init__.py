"""Pictures, saliency maps and the HTML report."""
