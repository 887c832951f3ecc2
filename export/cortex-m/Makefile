# model.c and model.h come from: hwrc export F.hwrc --kit cortex-m -o THIS_DIRECTORY

SOURCES := main.c board.c model.c
FLAGS := -std=c99 -O2 -Wall -Wextra -Werror -mthumb -ffreestanding -nostdlib \
	-ffunction-sections -fdata-sections -Wl,--gc-sections -T board.ld -DHWRC_SELF_TEST
CPU_m4 := -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16
CPU_m0plus := -mcpu=cortex-m0plus

all: build/m4.elf build/m0plus.elf
	arm-none-eabi-size $^

build/%.elf: $(SOURCES) board.h model.h board.ld Makefile
	mkdir -p build
	arm-none-eabi-gcc $(FLAGS) $(CPU_$*) $(SOURCES) -lgcc -o $@

run: build/m4.elf
	qemu-system-arm -M mps2-an386 -nic none -display none -semihosting -icount shift=6 -kernel $<

clean:
	rm -rf build

.PHONY: all run clean
