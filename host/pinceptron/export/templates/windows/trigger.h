#ifndef MODEL_TRIGGER
#define MODEL_TRIGGER MACRO_TRIGGER_LEVEL
#endif

/* The state of MODEL_feed, which must start as zeros. */
typedef struct {
    float history[MACRO_MOTION_LAG][3];
    int history_count, remaining_count, rest_count;
} MODEL_stream;

/* Add `readings`, and return whether they complete a window, for MODEL_decide. A window starts
   when the first three readings have moved by MODEL_TRIGGER. */
static inline int MODEL_feed(MODEL_stream *stream, const float *readings) {
    const int lag = MACRO_MOTION_LAG;
    MODEL_add(readings);
    if (!stream->remaining_count) {
        int column, count = stream->history_count, index = count % lag;
        float motion = 0;
        for (column = 0; column < 3 && column < MODEL_COLUMNS; column++) {
            float change = readings[column] - stream->history[count < lag ? 0 : index][column];
            motion += change < 0 ? -change : change;
            stream->history[index][column] = readings[column];
        }
        if (!(count && motion >= (float)MODEL_TRIGGER)) {
            stream->history_count = count + 1 < 2 * lag ? count + 1 : lag;
            stream->rest_count = (stream->rest_count + 1) % MODEL_LENGTH;
            return MACRO_HAS_REST_CLASS && !stream->rest_count;
        }
        stream->history_count = stream->rest_count = 0;
        stream->remaining_count = MODEL_LENGTH;
    }
    return !--stream->remaining_count;
}
