"""Patches to the packages that we depend on, one file for each upstream defect."""
