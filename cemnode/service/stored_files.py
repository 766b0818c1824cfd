"""A study's spooled files, as the pipeline must see them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from cemnode.errors import StorageFault, UnreadableObject
from cemnode.pipeline.files import ImageFile
from cemnode.pipeline.study import Pipeline, StudyAnalysis
from cemnode.store.data_folder import Store
from cemnode.store.sql.tables import Image, Study
from cemnode.study.disputes import Copy
from cemnode.study.reasons import Reason, ReasonCode


@dataclass(frozen=True)
class StoredFiles:
    """`read` parses a file's header, and may remember it: spooled files never change."""

    data: Store
    pipeline: Pipeline
    read: Callable[[Path], ImageFile]

    def of(self, study: Study, verify: bool = False) -> list[ImageFile]:
        """In order of arrival, and marked with what only the database knows of them.

        With `verify`, files whose pixels will be read are checked against their checksums.
        Raises `StorageFault` if an accepted CEM image is damaged.
        """
        rejections = self.data.disputes.rejections(study)
        files = []
        damaged = []
        images = self.data.images.of(study)
        for image in images:
            rejection = rejections.reason(image)
            file = self.intact(image)
            if file and verify and not rejection and self._will_be_decoded(file):
                file = self.intact(image, verify=True)
            if not file:
                if image.is_cem and not rejection:
                    damaged.append(image)
            elif rejection:
                files.append(file.set_aside(rejection))
            elif image.held_for and image.is_contested and file.header.is_cem:
                header = replace(file.header, reason=Reason(ReasonCode.SAME_UID))
                files.append(file.with_header(header))
            else:
                files.append(file)
        uids = {file.header.uid for file in files} - {i.uid for i in images if i.held_for}
        for image in damaged:
            if image.uid not in uids:  # an undisputed copy would stand in
                raise StorageFault(f"the stored {image.label} is damaged; send it again")
        return files

    def intact(self, image: Image, verify: bool = False) -> ImageFile | None:
        """None if the file is gone, has another size or, with `verify`, another checksum."""
        spool = self.data.images.spool
        try:
            is_intact = spool.is_intact(image.stored, read=verify)
            return self.read(spool.path(image.file)) if is_intact else None
        except UnreadableObject:  # it was readable when it came
            return None
        except OSError as error:
            raise StorageFault.of(error) from error

    def compared(self, analysis: StudyAnalysis | None) -> dict[str, Copy]:
        """The facts that `analysis` compared, by the file's name in the spool."""
        if not analysis:
            return {}
        root = self.data.images.spool.root
        paths = (file.path for file in analysis.files if not file.header.is_rejected)
        return {str(path.relative_to(root)): analysis.acceptance.copies[path] for path in paths}

    def _will_be_decoded(self, file: ImageFile) -> bool:
        is_read = file.header.role in self.pipeline.models.channels
        return is_read and file.path not in self.pipeline.early
