"""The kernel that separates a short sound from a fluctuating background, such as people talking.

Such a background stays above the noise floor, so `detect_endpoint` alone would merge it with the
sound. A sound's core is the run of frames within CORE_RANGE of its peak, with gaps of at most
HANGOVER_FRAMES. Whatever is audible more than CONTEXT_FRAMES from the core is background.
"""

from ..core.formats import (
    BACKGROUND_DECAY,
    BAND_COUNT,
    CONTEXT_FRAMES,
    CORE_RANGE,
    CORE_TIMEOUT_FRAMES,
    FRAME_STRIDE,
    HANGOVER_FRAMES,
    MAX_MARGIN_FRAMES,
    MAX_SOUND_FRAMES,
    MIN_MARGIN_RANGE,
    MIN_PROMINENCE,
    SUSTAIN_RANGE,
)
from ..core.memory_map import EndpointState
from ..core.viper import const, micropython, ptr16, ptr32, uint

_DROPPED_FRAMES = const(8)  # from the start of a full buffer


@micropython.viper
def isolate_foreground(frames: ptr16, index: int, state: ptr32) -> int:
    """Return the frame count of a sound that has ended, now first in `frames`, and else 0.

    Call it after `detect_endpoint`, with that kernel's result as `index`, and the same `state`.
    """
    has_ended = index
    peak = state[EndpointState.PEAK]
    carried = state[EndpointState.BACKGROUND]
    if has_ended == 0 and peak == 0:
        carried -= BACKGROUND_DECAY
        state[EndpointState.BACKGROUND] = carried if carried > 0 else 0
        return 0

    # 1. Find the core: the run that contains the first of the loudest frames.
    totals = ptr16(uint(frames) + 2 * BAND_COUNT)
    count = state[EndpointState.ACTIVE_FRAMES]
    peak = first = 0
    for index in range(count):
        if totals[FRAME_STRIDE * index] > peak:
            peak = totals[FRAME_STRIDE * index]
            first = index
    last = index = first
    while index < count and index - last <= HANGOVER_FRAMES:
        if totals[FRAME_STRIDE * index] > peak - CORE_RANGE:
            last = index
        index += 1
    index = first
    while index >= 0 and first - index <= HANGOVER_FRAMES:
        if totals[FRAME_STRIDE * index] > peak - CORE_RANGE:
            first = index
        index -= 1

    stored = state[EndpointState.STORED_FRAMES]
    start = 0
    if has_ended == 0 and stored - last <= CORE_TIMEOUT_FRAMES:
        # 2. The sound continues. If the buffer is about to fill, drop frames before the core.
        if stored < MAX_SOUND_FRAMES - 1 or first < 2 * _DROPPED_FRAMES:
            return 0
        start = _DROPPED_FRAMES
        state[EndpointState.ACTIVE_FRAMES] = count - start
        state[EndpointState.STORED_FRAMES] = stored - start
        count = stored
    else:
        # 3. It has ended. Measure the background, and carry its latest level to the next sound.
        state[EndpointState.STORED_FRAMES] = state[EndpointState.PEAK] = stored = 0
        background = carried if first <= CONTEXT_FRAMES else 0
        carried = 0
        for index in range(count):
            total = totals[FRAME_STRIDE * index]
            if index > last + CONTEXT_FRAMES and total > carried:
                carried = total
            if index < first - CONTEXT_FRAMES and total > background:
                background = total
        state[EndpointState.BACKGROUND] = carried
        background = carried if carried > background else background
        if peak <= background + MIN_PROMINENCE:
            return 0

        # 4. Over a background, keep the core and the adjacent frames that are louder than that.
        if background > peak - SUSTAIN_RANGE:
            if background > peak - MIN_MARGIN_RANGE:
                background = peak - MIN_MARGIN_RANGE
            start = first
            while start > 0 and first - start < MAX_MARGIN_FRAMES:
                if totals[FRAME_STRIDE * (start - 1)] <= background:
                    break
                start -= 1
            index = last + 1
            while index < count and index - last <= MAX_MARGIN_FRAMES:
                if totals[FRAME_STRIDE * index] <= background:
                    break
                index += 1
            count = index

    # 5. Move the frames from `start` to the beginning of the buffer.
    count -= start
    start *= FRAME_STRIDE
    for index in range(FRAME_STRIDE * count):
        frames[index] = frames[index + start]
    return 0 if stored else count
