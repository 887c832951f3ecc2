// A serial port with 8 data bits, no parity and one stop bit. A bit lasts DIVIDER clocks.

module uart_receiver #(parameter [15:0] DIVIDER = 104) (
    input clk,
    input rx,
    output reg [7:0] data = 0,
    output reg valid = 0  // For one clock.
);
  reg [1:0] rx_sync = 2'b11;  // rx is asynchronous, so it passes a two-stage synchronizer.
  reg [15:0] bit_timer = 0;
  reg [3:0] bits_left = 0;

  always @(posedge clk) begin
    rx_sync <= {rx_sync[0], rx};
    valid <= 0;
    if (bits_left == 0) begin
      bit_timer <= DIVIDER >> 1;  // Sample in the middle of each bit.
      if (!rx_sync[1]) bits_left <= 10;
    end else if (bit_timer != 0) begin
      bit_timer <= bit_timer - 16'd1;
    end else begin
      bit_timer <= DIVIDER - 16'd1;
      bits_left <= bits_left - 4'd1;
      if (bits_left == 1) valid <= rx_sync[1];
      else data <= {rx_sync[1], data[7:1]};
    end
  end
endmodule

module uart_sender #(parameter [15:0] DIVIDER = 104) (
    input clk,
    input [7:0] data,
    input valid,
    output ready,
    output tx
);
  reg [8:0] frame = 9'h1ff;
  reg [15:0] bit_timer = 0;
  reg [3:0] bits_left = 0;

  assign ready = bits_left == 0;
  assign tx = frame[0];

  always @(posedge clk) begin
    if (ready) begin
      bit_timer <= DIVIDER - 16'd1;
      if (valid) {bits_left, frame} <= {4'd10, data, 1'b0};
    end else if (bit_timer != 0) begin
      bit_timer <= bit_timer - 16'd1;
    end else begin
      bit_timer <= DIVIDER - 16'd1;
      {bits_left, frame} <= {bits_left - 4'd1, 1'b1, frame[8:1]};
    end
  end
endmodule
