float weight(float distance);

const sampler_t nearest = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;

kernel void blur(read_only image2d_t in, write_only image2d_t out, sampler_t sampler, float radius) {
  int2 at = (int2)(get_global_id(0), get_global_id(1));
  float4 centre = read_imagef(in, nearest, at);
  float4 beside = read_imagef(in, sampler, convert_float2(at) + radius);
  write_imagef(out, at, centre + weight(radius) * beside);
  if (at.x == 0) printf("row %d\n", at.y);
}

kernel void waves(global float *values) {
  size_t i = get_global_id(0);
  values[i] = sin(values[i]) * sqrt(values[i + 1]) * weight(values[i + 2]);
}
