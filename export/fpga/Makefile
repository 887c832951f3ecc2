# The model's files come from: hwrc export F.hwrc --kit fpga -o THIS_DIRECTORY

top.bin: top.v uart.v model.v model.vh icebreaker.pcf
	@grep -q 'in the folded shape' model.v || { echo 'model.v: this kit takes the folded shape'; exit 1; }
	yosys -q -p 'synth_ice40 -dsp -top top -json top.json' top.v uart.v model.v
	nextpnr-ice40 -q -l top.log --up5k --package sg48 --pcf icebreaker.pcf --json top.json --asc top.asc \
		|| { echo 'If top.log shows that the model does not fit, train it with fewer --units.'; exit 1; }
	icepack top.asc $@

check: model.v model_tb.v
	iverilog -o bench model_tb.v model.v
	vvp bench

flash: top.bin
	iceprog top.bin

.PHONY: check flash
.DELETE_ON_ERROR:
