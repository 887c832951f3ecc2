// Puts a register on every port, so that the paths through the ports are timed and the design
// needs few pins. It adds flip-flops and no logic.
module harness (input clk, input serial_in, output serial_out);
  (* keep *) reg [{{ input_bits - 1 }}:0] inputs;
  wire [{{ output_bits - 1 }}:0] results;
  (* keep *) reg [{{ output_bits - 1 }}:0] outputs;

  always @(posedge clk) inputs <= {inputs[{{ input_bits - 2 }}:0], serial_in};
  always @(posedge clk) outputs <= results;
  assign serial_out = outputs[0];

  model model (
      .clk(clk), .rst(inputs[0]), .in_valid(inputs[1]), .in_last(inputs[2]), .out_ready(inputs[3]),
      .in_data(inputs[{{ input_bits - 1 }}:4]), .in_ready(results[0]), .out_valid(results[1]),
      .out_last(results[2]), .overflow(results[3]), .out_data(results[{{ output_bits - 1 }}:4]));
endmodule
