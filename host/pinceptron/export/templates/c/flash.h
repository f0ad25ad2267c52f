#ifdef __AVR__ /* which copies other constants to its scarce RAM */
#include <avr/pgmspace.h>
#define MODEL_FLASH PROGMEM
#define MODEL_copy_constant memcpy_P
static inline int32_t MODEL_read_constant(const int32_t *word) { return (int32_t)pgm_read_dword(word); }
#else
#define MODEL_FLASH
#define MODEL_copy_constant memcpy
static inline int32_t MODEL_read_constant(const int32_t *word) { return *word; }
#endif
