"""Everything that patches or works around the OpenMMLab stack, one defect to a file."""
