// Emulates the board's USB bridge. It sends each batch of bytes that it reads from standard
// input, and prints the bytes that come back until one of them ends the response.
module serial_bench;
  localparam BIT_TIME = 16, STDIN = 32'h8000_0000;

  reg clk = 0, rx = 1;
  wire tx;
  always #1 clk = !clk;
  top #(BIT_TIME / 2) board (.clk(clk), .rx(rx), .tx(tx));

  integer count, status, i, j;
  reg [7:0] sent, received;
  reg response_done;

  initial begin
    #2000;
    while ($fscanf(STDIN, "%d", count) == 1) begin
      response_done = 0;
      repeat (count) begin
        status = $fscanf(STDIN, "%d", sent);
        rx = 0;
        for (i = 0; i < 8; i = i + 1) #BIT_TIME rx = sent[i];
        #BIT_TIME rx = 1;
        #BIT_TIME;
      end
      wait (response_done);
    end
    $finish;
  end

  always @(negedge tx) begin
    #(BIT_TIME / 2);
    for (j = 0; j < 8; j = j + 1) #BIT_TIME received[j] = tx;
    #BIT_TIME $display("%0d", received);
    $fflush;
    if (received >= 8'h83) response_done = 1;
  end

  initial #1000000 $finish;
endmodule
