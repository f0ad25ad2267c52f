static inline int32_t MODEL_shl(int32_t a, int32_t b) { return (int32_t)((uint32_t)a << b); }
static inline int32_t MODEL_mul(int32_t a, int32_t b) { return (int32_t)((uint32_t)a * (uint32_t)b); }
static inline int32_t MODEL_div(int32_t a, int32_t b) { return a / b - (a % b && (a ^ b) < 0); }
static inline int32_t MODEL_mod(int32_t a, int32_t b) { return a - MODEL_div(a, b) * b; }
static inline int32_t MODEL_min(int32_t a, int32_t b) { return a < b ? a : b; }
static inline int32_t MODEL_max(int32_t a, int32_t b) { return a < b ? b : a; }
static inline int32_t MODEL_abs(int32_t a) { return a < 0 ? -a : a; }
static inline int32_t MODEL_signed16(int32_t a) { return (int16_t)a; }
