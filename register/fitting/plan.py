"""Choose a schedule from the shapes' geometry and the user's options."""

from register.errors import OptionError
from register.fitting import schedule
from register.fitting.options import Options
from register.fitting.pair import Pair
from register.losses import Landmarks, Term
from register.shapes.lengths import Length, in_units

LENGTH_RANGE = (1e-4, 10.0)  # relative to the target's size


def plan(pair: Pair, loss: Term, options: Options) -> schedule.Schedule:
    def relative(length: Length | None, name: str) -> float | None:
        if length is None:
            return None
        share = in_units(length, pair.frame.size, name) / pair.frame.size
        if not LENGTH_RANGE[0] <= share <= LENGTH_RANGE[1]:
            low, high = (bound * pair.frame.size for bound in LENGTH_RANGE)
            raise OptionError(f"{name} must be between {low:.3g} and {high:.3g} for this target")
        return share

    spacing = pair.cloud_spacing
    if spacing is not None and isinstance(loss, Landmarks):
        stages = schedule.for_landmarks(spacing)
    elif spacing is not None:
        stages = schedule.for_clouds(spacing)
    elif any(support.cells.shape[1] == 3 for support in pair.source.objects):
        stages = schedule.for_surfaces()
    else:
        stages = schedule.for_curves()
    if options.partial:
        stages = schedule.for_partial_target(stages)
    stages = schedule.MODELS[options.model](schedule.QUALITIES[options.quality](stages))
    blur, width = (
        relative(loss.blur, "the blur"),
        relative(options.kernel_width, "the kernel width"),
    )
    return schedule.stiffened(schedule.ending_on(stages, blur, width), options.stiffness)
