"""Images, saliency maps and the HTML report."""
