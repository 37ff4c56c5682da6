/* The least that takes QEMU's Cortex-M4 from reset to the C library's start-up code. */
#include <stdint.h>
#include <stdlib.h>

#define CPACR (*(volatile uint32_t *)0xE000ED88u)
#define FPU_ACCESS (0xFu << 20)
#define END_OF_RAM 0x20400000u

extern void _start(void);

static void reset(void)
{
    CPACR |= FPU_ACCESS;
    __asm__ volatile("dsb\n isb");
    _start();
}

static void fault(void) { _Exit(99); }

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t stack;
    void (*handlers[3])(void);
} VECTORS = {END_OF_RAM, {reset, fault, fault}};
