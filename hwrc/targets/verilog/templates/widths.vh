// The streams of {{ module }}, written by hwrc. A beat holds LANES values of BITS bits each.
{% for side, vector, lanes in [("IN", plan.input, core.in_lanes), ("OUT", plan.output, core.out_lanes)] %}
`define {{ module|upper }}_{{ side }}_CHANNELS {{ vector.size }}
`define {{ module|upper }}_{{ side }}_LANES {{ lanes }}
`define {{ module|upper }}_{{ side }}_BITS {{ vector.bits }}
{% endfor %}
