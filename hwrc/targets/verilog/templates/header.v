// {{ module }}, written by hwrc: the model {{ model_name }} in the {{ core.shape }} shape.
// Its integers equal those of the trained model. Check with `hwrc verify`.
//
// clk, rst   Everything happens on the rising edge. rst is active high and synchronous.
// in_*       A beat moves when in_valid and in_ready are both high.
{% if core.in_lanes == 1 %}
//            It holds one {{ plan.input.bits }}-bit two's complement value.
//            A sample is {{ plan.input.size }} of them, channel 0 first.
{% else %}
//            It holds {{ core.in_lanes }} two's complement values of {{ plan.input.bits }} bits, channel 0 lowest.
{% endif %}
//            in_last marks a sequence's last beat. The next sequence starts from a zero state.
{% if plan.output_enable %}
// out_*      Likewise, with one result after every {{ plan.output_hop }} samples. A sequence that ends within
//            a hop gives the latest result again, or that of an empty series before the first hop.
{% else %}
// out_*      Likewise, with one result for each {{ "sequence" if plan.is_pooled else "sample" }}.
{% endif %}
{% if core.out_lanes == 1 %}
//            A beat holds one {{ plan.output.bits }}-bit two's complement value.
//            A result is {{ plan.output.size }} of them, channel 0 first.
{% else %}
//            A beat holds {{ core.out_lanes }} two's complement values of {{ plan.output.bits }} bits, channel 0 lowest.
{% endif %}
//            out_last marks the last beat that belongs to a sequence.
{% if plan.max_steps %}
// overflow   A sequence had more than {{ plan.max_steps }} samples, so its result is wrong.
//            It stays high until rst.
{% else %}
// overflow   Always low: this model takes sequences of any length.
{% endif %}
//
// Clocks without stalls: {{ "at most " if plan.output_enable }}{{ core.clocks_per_sample }} for each sample, and {{ core.clocks_per_sequence }} more for each sequence.
//
// Make each input from a reading x, subtracting in float32 and rounding ties to even:
//     in = clamp(round((x - offset) * 2**exponent), {{ plan.input.range.low }}, {{ plan.input.range.high }})
{% for offset, exponent, name in inputs %}
//     channel {{ loop.index0 }}: offset {{ offset }}, exponent {{ exponent }}{{ name }}
{% endfor %}
//
{% if has_labels %}
// The largest output names the class. A score is out * scale + offset:
{% else %}
// A prediction in your units is out * scale + offset:
{% endif %}
{% for scale, offset, name in outputs %}
//     output {{ loop.index0 }}: scale {{ scale }}, offset {{ offset }}{{ name }}
{% endfor %}

