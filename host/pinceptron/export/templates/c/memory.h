static inline unsigned char *MODEL_get_pointer(int32_t address) {
    return (unsigned char *)MODEL_memory + address;
}
static inline int32_t MODEL_load8(int32_t address) { return *MODEL_get_pointer(address); }
static inline int32_t MODEL_load16(int32_t address) {
    return MODEL_get_pointer(address)[0] | (int32_t)MODEL_get_pointer(address)[1] << 8;
}
static inline void MODEL_store16(int32_t address, int32_t value) {
    MODEL_get_pointer(address)[0] = (unsigned char)value;
    MODEL_get_pointer(address)[1] = (unsigned char)(value >> 8);
}
#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "This model needs a little-endian processor."
#endif
