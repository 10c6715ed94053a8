"""Patches to the OpenMMLab stack, one file for each upstream defect."""
