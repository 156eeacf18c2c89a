"""Reading which GPU targets a binary holds, without any ROCm tool."""

from doctor.binary.contents import Contents, held_targets, read_contents

__all__ = ["Contents", "held_targets", "read_contents"]
