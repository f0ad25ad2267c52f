#include <math.h>
typedef float MODEL_answer_t;
typedef int32_t MODEL_int_answer_t;
#define MODEL_NO_ANSWER NAN
#define MODEL_NO_INT_ANSWER (-2147483647 - 1)
#define MODEL_UNIT MACRO_UNIT /* the value of 1 in an integer prediction */
static inline float MODEL_withhold_answer(void) { return MODEL_NO_ANSWER; }
static inline float MODEL_get_result(void) {
    int64_t sum = MODEL_get_sum();
    return sum == MODEL_NO_SUM ? MODEL_NO_ANSWER : MACRO_CENTRE + (float)sum * MACRO_STEP;
}
static inline int32_t MODEL_get_int_result(void) {
    int64_t value = MODEL_get_sum();
    if (value < -MACRO_SUM_LIMIT || value > MACRO_SUM_LIMIT) return MODEL_NO_INT_ANSWER;
    value = ((value >> MACRO_SUM_SHIFT) * MACRO_SLOPE + MACRO_INTERCEPT) >> MACRO_SLOPE_BITS;
    return value < -2147483647 || value > 2147483647 ? MODEL_NO_INT_ANSWER : (int32_t)value;
}
