"""Images, correspondences, and other tools' transforms."""

from register.interop.correspondence import Correspondence, correspond, transfer
from register.interop.deformetrica import import_deformetrica, read_deformetrica
from register.interop.displacement import displacement_field
from register.interop.image_files import write_image
from register.interop.warping import warp_image
from register.io.images import Image, read_image

__all__ = [
    "Correspondence",
    "Image",
    "correspond",
    "displacement_field",
    "import_deformetrica",
    "read_deformetrica",
    "read_image",
    "transfer",
    "warp_image",
    "write_image",
]
