// A folded model behind a serial port.
//
// In both directions, a byte below 0x80 holds the next 7 bits of a two's complement value, highest
// first. The other bytes are the commands below. The host sends one sample, then waits for READY.
`include "model.vh"

module top #(
    parameter [15:0] DIVIDER = 104  // 115,200 baud from 12 MHz.
) (
    input clk,
    input rx,
    output tx
);
  localparam VALUE = 8'h80;     // The preceding bytes form a value.
  localparam LAST = 8'h81;      // From the host: like VALUE, and that value ends the sequence.
  localparam RESET = 8'h82;     // From the host. The response is READY.
  localparam READY = 8'h83;     // From the board.
  localparam OVERFLOW = 8'h84;  // From the board, in place of READY, if a sequence was too long.
  localparam IN_BITS = `HWRC_MODEL_IN_BITS, OUT_BITS = `HWRC_MODEL_OUT_BITS;
  localparam GROUP_COUNT = OUT_BITS / 7 + 1;

  wire [7:0] rx_data;
  wire rx_valid, tx_ready, in_ready, out_valid, overflow, unused_last;
  wire [OUT_BITS-1:0] out_data;

  reg [20:0] value = 0;
  always @(posedge clk) if (rx_valid && !rx_data[7]) value <= {value[13:0], rx_data[6:0]};
  wire unused_bits = ^value[20:IN_BITS];

  // Block RAM may not be readable in the first microseconds after configuration.
  reg [9:0] uptime = 0;
  always @(posedge clk) if (!uptime[9]) uptime <= uptime + 10'd1;
  wire rst = !uptime[9] || (rx_valid && rx_data == RESET);

  reg [3:0] group = 0;
  reg ready_pending = 0;
  wire [7*GROUP_COUNT-1:0] result = {{7 * GROUP_COUNT - OUT_BITS{out_data[OUT_BITS-1]}}, out_data};
  wire [6:0] next_bits = result[7*(GROUP_COUNT-1-{28'b0, group})+:7];
  wire all_sent = group == GROUP_COUNT[3:0];
  wire value_sent = tx_ready && out_valid && all_sent;
  wire send_ready = ready_pending && in_ready;

  always @(posedge clk) begin
    if (rst || value_sent) group <= 0;
    else if (tx_ready && out_valid) group <= group + 4'd1;
    if (!in_ready || (rst && uptime[9])) ready_pending <= 1;
    else if (tx_ready) ready_pending <= 0;
  end

  uart_receiver #(DIVIDER) receiver (.clk(clk), .rx(rx), .data(rx_data), .valid(rx_valid));

  hwrc_model model (
      .clk(clk), .rst(rst), .overflow(overflow),
      .in_valid(rx_valid && (rx_data == VALUE || rx_data == LAST)), .in_ready(in_ready),
      .in_data(value[IN_BITS-1:0]), .in_last(rx_data == LAST),
      .out_valid(out_valid), .out_ready(value_sent), .out_data(out_data), .out_last(unused_last));

  uart_sender #(DIVIDER) sender (
      .clk(clk), .tx(tx), .valid(out_valid || send_ready), .ready(tx_ready),
      .data(!out_valid ? (overflow ? OVERFLOW : READY)
            : all_sent ? VALUE : {1'b0, next_bits}));
endmodule
