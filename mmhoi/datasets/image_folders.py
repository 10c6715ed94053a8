"""The paths of a dataset's images."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmhoi.formats.image_files import find_images


class ImageFolders:
    """Gives the path of each of (I,) file names in some folders, whether or not it exists.

    Args:
        search: Also look for images that a labelling tool has renamed. That touches each file.
    """

    def __init__(self, folders: Sequence[Path], names: np.ndarray, search: bool) -> None:
        self.folders = folders
        self.names = names
        self.folder_of = self._find_folders()
        self.renamed: dict[int, str] = {}
        if search:
            missing = [n for n in range(len(names)) if not os.path.isfile(self[n])]  # noqa: PTH113
            found = find_images(names.tolist(), *folders) if missing else []
            self.renamed = {n: str(found[n]) for n in missing if found[n]}

    def __getitem__(self, image: int) -> str:
        folder = self.folders[self.folder_of[image]]
        # pathlib is too slow to use for every sample.
        return self.renamed.get(image) or os.path.join(folder, self.names[image])  # noqa: PTH118

    def _find_folders(self) -> np.ndarray:
        """Return the index of each image's folder: the last that has it.

        A missing image goes to the folder that its name mentions, such as ``test2015``.
        """
        folder_of = np.zeros(len(self.names), np.int16)
        if len(self.folders) == 1:
            return folder_of
        for index, folder in enumerate(self.folders):
            folder_of[np.char.find(self.names, folder.name) >= 0] = index
        for index, folder in enumerate(self.folders):
            present = [path.relative_to(folder).as_posix() for path in folder.rglob("*")]
            folder_of[np.isin(self.names, present)] = index
        return folder_of
