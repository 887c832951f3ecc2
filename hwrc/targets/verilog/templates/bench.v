// A self-checking test bench, written by hwrc for {{ module }}. It ends with PASS or FAIL.
//
//     $ iverilog -o bench {{ sources }} && vvp bench
//     $ verilator --binary -o bench {{ sources }} && obj_dir/bench
//
// Both streams stall at random, and some sequences are interrupted by a reset and sent again.
//
// +inputs=FILE    A line of text, and the number of sequences and of channels. Then, for each
// +expected=FILE  sequence, its number of rows and their values. All are decimal integers.
// +results=FILE   Also write each output there, after its index in the whole run.
// +steady         Neither stall nor reset, so that the clocks printed are the design's own.
module {{ module }}_tb;
  localparam IN_CHANNELS = {{ plan.input.size }}, IN_LANES = {{ core.in_lanes }}, IN_BITS = {{ plan.input.bits }};
  localparam OUT_CHANNELS = {{ plan.output.size }}, OUT_LANES = {{ core.out_lanes }}, OUT_BITS = {{ plan.output.bits }};
  localparam CLOCKS_PER_SAMPLE = {{ core.clocks_per_sample }}, CLOCKS_PER_SEQUENCE = {{ core.clocks_per_sequence }};
  // The bench fails after this many clocks without a beat.
  localparam TIMEOUT_CLOCKS = 3 * CLOCKS_PER_SAMPLE + CLOCKS_PER_SEQUENCE + 2000;

  reg clk = 0, rst = 1, in_valid = 0, in_last = 0, out_ready = 0;
  reg [IN_LANES*IN_BITS-1:0] in_data = 0;
  wire in_ready, out_valid, out_last, overflow;
  wire [OUT_LANES*OUT_BITS-1:0] out_data;

  {{ module }} model (
      .clk(clk), .rst(rst), .overflow(overflow),
      .in_valid(in_valid), .in_ready(in_ready), .in_data(in_data), .in_last(in_last),
      .out_valid(out_valid), .out_ready(out_ready), .out_data(out_data), .out_last(out_last));

  always #1 clk = !clk;

  reg [8*256-1:0] path, title;
  reg steady;
  integer inputs, expected, results = 0, sequence_count, channel_count, status;
  integer error_count = 0;

  task fail(input [8*48-1:0] reason);
    begin
      $display("FAIL: %0s", reason);
      // Verilog has no exit status, but these two simulators give one.
`ifdef __ICARUS__
      $fatal(1);
`elsif VERILATOR
      $stop;
`else
      $finish;
`endif
    end
  endtask

  initial begin
    steady = $test$plusargs("steady") != 0;
    if ($value$plusargs("results=%s", path)) results = $fopen(path, "w");
    if (!$value$plusargs("inputs=%s", path)) path = "{{ vector_stem }}_inputs.txt";
    inputs = $fopen(path, "r");
    if (!$value$plusargs("expected=%s", path)) path = "{{ vector_stem }}_expected.txt";
    expected = $fopen(path, "r");
    if (inputs == 0 || expected == 0) fail("cannot open the vectors");
    status = $fgets(title, inputs);
    status = $fgets(title, expected);
    status = $fscanf(inputs, "%d %d", sequence_count, channel_count);
    if (channel_count != IN_CHANNELS) fail("the design has other input channels");
    status = $fscanf(expected, "%d %d", sequence_count, channel_count);
    if (channel_count != OUT_CHANNELS) fail("the design has other output channels");
  end

  reg [31:0] random_bits = 32'h2545f491;
  reg signed [63:0] value, actual;
  reg [OUT_LANES*OUT_BITS:0] stalled_output;
  reg is_stalled = 0, has_input = 0;
  reg [63:0] clocks = 0;
  integer idle_clocks = 0, lane, row_count, reset_count = 0;
  integer started_count = 0, beats_to_send = 0;
  integer finished_count = 0, beats_to_receive = 0, output_index = 0;

  // Sequence number `reset_sequence` starts once all earlier results have arrived. When
  // `reset_beat` beats remain to be sent and `reset_delay` more clocks have passed, the
  // bench resets the design and rewinds both files to the saved offsets.
  integer reset_sequence = 0, reset_beat = -1, reset_delay;
  integer saved_input_offset, saved_expected_offset, saved_output_index;

  always @(posedge clk) begin
    random_bits = random_bits ^ (random_bits << 13);
    random_bits = random_bits ^ (random_bits >> 17);
    random_bits = random_bits ^ (random_bits << 5);
    clocks = clocks + 1;
    idle_clocks = idle_clocks + 1;
    if (idle_clocks > TIMEOUT_CLOCKS) fail("timeout: no beat was transferred");
    rst <= 0;

    if (!rst) begin
      if (is_stalled && {out_valid, out_last, out_data} !== {1'b1, stalled_output})
        fail("an output changed before it was accepted");
      if (overflow !== 0) fail("overflow: a sequence is too long");
      is_stalled = out_valid && !out_ready;
      stalled_output = {out_last, out_data};
      if (out_valid && out_ready) receive_beat;
      if (in_valid && in_ready) {has_input, idle_clocks} = 0;
      if (!has_input) send_beat;
    end

    in_valid <= has_input;
    // Stalls come in bursts, so that the streams also run at full rate and fill the pipeline.
    out_ready <= steady || (clocks[7] ? random_bits[0] : random_bits[3:1] == 0 || clocks[6]);
  end

  task receive_beat;
    begin
      if (finished_count == started_count) fail("an output came without an input");
      if (beats_to_receive == 0) begin
        status = $fscanf(expected, "%d", row_count);
        beats_to_receive = row_count * OUT_CHANNELS / OUT_LANES;
      end
      for (lane = 0; lane < OUT_LANES; lane = lane + 1) begin
        status = $fscanf(expected, "%d", value);
        actual = {out_data[lane*OUT_BITS+:OUT_BITS], {64 - OUT_BITS{1'b0}}};
        actual = actual >>> (64 - OUT_BITS);
        if (actual !== value) begin
          if (error_count == 0) $display("Sequence %0d: got %0d, expected %0d", finished_count, actual, value);
          error_count = error_count + 1;
        end
        if (results != 0) $fdisplay(results, "%0d %0d", output_index, actual);
        output_index = output_index + 1;
      end
      beats_to_receive = beats_to_receive - 1;
      idle_clocks = 0;
      if (out_last !== (beats_to_receive == 0)) fail("out_last is on the wrong beat");
      if (out_last) finished_count = finished_count + 1;
      if (finished_count == sequence_count) begin
        if (results != 0) $fclose(results);
        if (error_count != 0) fail("outputs differ from the expected ones");
        $display("PASS: %0d values, %0d clocks, %0d resets", output_index, clocks, reset_count);
        $finish;
      end
    end
  endtask

  task send_beat;
    begin
      if (beats_to_send == 0 && started_count < sequence_count
          && (steady || started_count != reset_sequence || started_count == finished_count)) begin
        saved_input_offset = $ftell(inputs);
        status = $fscanf(inputs, "%d", row_count);
        beats_to_send = row_count * IN_CHANNELS / IN_LANES;
        if (!steady && started_count == reset_sequence) begin
          saved_expected_offset = $ftell(expected);
          saved_output_index = output_index;
          reset_beat = (beats_to_send + 1) / 2;
          reset_delay = {8'b0, random_bits[31:8]} % (CLOCKS_PER_SAMPLE + 1);
          reset_sequence = started_count + 2 + {29'b0, random_bits[6:4]};
        end
        started_count = started_count + 1;
      end

      if (beats_to_send == reset_beat && reset_delay > 0) reset_delay = reset_delay - 1;
      else if (beats_to_send == reset_beat) begin
        rst <= 1;
        status = $fseek(inputs, saved_input_offset, 0) + $fseek(expected, saved_expected_offset, 0);
        if (status != 0) fail("cannot rewind the vector files");
        {beats_to_send, beats_to_receive, is_stalled, idle_clocks} = 0;
        started_count = finished_count;
        output_index = saved_output_index;
        reset_beat = -1;
        reset_count = reset_count + 1;
      end else if (beats_to_send > 0 && (steady || random_bits[7] || clocks[5])) begin
        for (lane = 0; lane < IN_LANES; lane = lane + 1) begin
          status = $fscanf(inputs, "%d", value);
          in_data[lane*IN_BITS+:IN_BITS] <= value[IN_BITS-1:0];
        end
        beats_to_send = beats_to_send - 1;
        in_last <= beats_to_send == 0;
        has_input = 1;
      end else begin
        // Nothing may depend on these while in_valid is low.
        in_data <= ~in_data;
        in_last <= random_bits[8];
      end
    end
  endtask
endmodule
