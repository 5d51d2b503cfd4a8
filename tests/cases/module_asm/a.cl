__asm(".set MAGIC, 47\n.data\n.globl from_asm\n.protected from_asm\n.type from_asm,@object\n.p2align 2\nfrom_asm: .long 123\n.size from_asm, 4\n.text");
extern global int from_asm;

kernel void uses_symbol(global int* out) { out[0] = from_asm; }
kernel void uses_constant(global int* out) {
  int value;
  __asm("v_mov_b32 %0, MAGIC" : "=v"(value));
  out[0] = value;
}
