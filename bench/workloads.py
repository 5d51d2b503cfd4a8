"""The programs that the benchmark links. Each has the shape of a real one that links slowly.

A workload maps a scale and an edit to its sources. The scale multiplies the number of files.
Edit 0 is the original, and every other number changes the same kernel or function in another way.
"""

from collections.abc import Callable
from random import Random

Sources = dict[str, str]

EMPTY_MAIN = "int main() {}\n"


def prim(scale: int, edit: int) -> Sources:
    """rocPRIM's algorithms for several types: many large, independent template kernels."""
    sources = {"main.hip": EMPTY_MAIN}
    for n in range(4 * scale):
        element = ("int", "float", "double", "short")[n % 4]
        factor = 3 + n + (100 * edit if n == 1 else 0)
        sources[f"prim{n:03}.hip"] = f"""#include <rocprim/rocprim.hpp>
using T = {element};
struct Payload{n} {{ int tag; }};
struct Scale{n} {{ __device__ T operator()(T x) const {{ return T({factor}) * x; }} }};

void pipeline{n}(void* temporary, size_t& bytes, T* from, T* to, Payload{n}* payloads,
    Payload{n}* sorted, unsigned* distinct, size_t length) {{
  rocprim::transform(from, to, length, Scale{n}());
  rocprim::reduce(temporary, bytes, from, to, T(), length, rocprim::plus<T>());
  rocprim::inclusive_scan(temporary, bytes, from, to, length, rocprim::plus<T>());
  rocprim::merge_sort(temporary, bytes, from, to, length);
  rocprim::radix_sort_pairs(temporary, bytes, from, to, payloads, sorted, length);
  rocprim::unique(temporary, bytes, from, to, distinct, length);
}}
"""
    return sources


MATHS = ("atan", "cbrt", "cos", "erf", "exp", "log1p", "sin", "tanh")
MODELS = 12


def solver(scale: int, edit: int) -> Sources:
    """Many middling kernels that share functions, a constant and a counter from another file."""
    random = Random(1)
    header = """struct State { double density, x, y, energy; };
extern __constant__ double coefficients[16];
extern __device__ unsigned corrections;
"""
    models = '#include "models.h"\n__constant__ double coefficients[16];\n__device__ unsigned corrections;\n'
    for m in range(MODELS):
        signature = f"State model{m}(State s, State other)"
        first, second = random.sample(MATHS, 2)
        header += f"__device__ {signature};\n"
        models += f"""__device__ {"__attribute__((noinline))" if m % 4 == 3 else ""} {signature} {{
  double pressure = coefficients[{m}] * s.density * (s.energy - (s.x * s.x + s.y * s.y) / 2);
  if (pressure < 0) pressure = 0, atomicAdd(&corrections, 1u);
  double speed = sqrt(pressure / s.density) + {random.uniform(0.1, 0.9):.3f} * {first}(other.x - s.x);
  return {{s.density + speed * (other.density - s.density), s.x + {second}(speed) / s.density,
          s.y - pressure * other.y, s.energy + pressure}};
}}
"""
    sources = {"main.hip": EMPTY_MAIN, "models.h": header, "models.hip": models}
    for n in range(8 * scale):
        text = '#include "models.h"\n'
        for k in range(12):
            chosen = random.sample(range(MODELS), random.randint(2, 6))
            body = "".join(
                f"  s = model{m}(s, row[(lane + {random.randint(1, 8)}) % 256]);\n" for m in chosen
            )
            if edit and (n, k) == (1, 2):
                body += f'  if (s.energy < {edit}) printf("cold at %f\\n", s.energy);\n'
            text += f"""__global__ void pass{n}_{k}(const State* before, State* after) {{
  __shared__ State row[256];
  unsigned lane = threadIdx.x, cell = 256 * blockIdx.x + lane;
  State s = row[lane] = before[cell];
  __syncthreads();
{body}  after[cell] = s;
}}
void run{n}_{k}(const State* before, State* after) {{ pass{n}_{k}<<<64, 256>>>(before, after); }}
"""
        sources[f"passes{n:03}.hip"] = text
    return sources


COLLECTIVES = """struct Task { int operation, length; void *inputs[4], *output; };
struct Channel { Task task; unsigned long ready[256]; };
__device__ Channel& channel();

template <class T, int Width, int Factor> __device__ __forceinline__ void all_reduce() {
  Task& task = channel().task;
  for (int at = Width * threadIdx.x; at < task.length; at += Width * blockDim.x) {
    T totals[Width] = {};
#pragma unroll
    for (int rank = 0; rank < 4; rank++) {
      while (atomicAdd(&channel().ready[rank], 0ul) < (unsigned long)at) __builtin_amdgcn_s_sleep(1);
#pragma unroll
      for (int i = 0; i < Width; i++)
        if (at + i < task.length) totals[i] = T(Factor) * totals[i] + ((T*)task.inputs[rank])[at + i];
    }
#pragma unroll
    for (int i = 0; i < Width; i++) ((T*)task.output)[at + i] = totals[i];
    __syncthreads();
  }
}
"""


def collectives(scale: int, edit: int, route: Callable[[int], str]) -> Sources:
    """Two kernels that reach every large function. `route` defines `perform(operation)`."""
    random, count = Random(1), 96 * scale
    header = COLLECTIVES + "".join(f"__device__ void operation{i}();\n" for i in range(count))
    sources = {"main.hip": EMPTY_MAIN, "collectives.h": header}
    for i in range(count):
        element = random.choice(("double", "float", "int", "long", "unsigned char"))
        width, factor = (random.choice((8, 16, 24, 32)), 3 + i + (1000 * edit if i == 17 else 0))
        name = f"operations{i // 16:03}.hip"
        sources[name] = sources.get(name, '#include "collectives.h"\n') + (
            f"__device__ __attribute__((noinline)) void operation{i}() "
            f"{{ all_reduce<{element}, {width}, {factor}>(); }}\n"
        )
    sources["serve.hip"] = f"""#include "collectives.h"
__device__ Channel& channel() {{ __shared__ Channel one; return one; }}
{route(count)}
template <bool Timed> __global__ __launch_bounds__(256) void serve(const Task* tasks, int n, long* ends) {{
  for (int i = 0; i < n; i++) {{
    if (threadIdx.x == 0) channel().task = tasks[i];
    __syncthreads();
    perform(channel().task.operation);
    if (Timed) ends[i] = clock64();
  }}
}}
void launch(bool timed) {{ (timed ? serve<true> : serve<false>)<<<1, 256>>>(nullptr, 0, nullptr); }}
"""
    return sources


def dispatch(scale: int, edit: int) -> Sources:
    """RCCL's shape: the functions are reached through a table of pointers."""

    def table(count: int) -> str:
        entries = ", ".join(f"operation{i}" for i in range(count))
        return f"__device__ void (*table[])() = {{{entries}}};\n#define perform(index) table[index]()"

    return collectives(scale, edit, table)


def tree(scale: int, edit: int) -> Sources:
    """The same, through a binary search of direct calls."""

    def search(count: int) -> str:
        leaves = "".join(
            f"template <> __device__ void search<{i}, {i + 1}>(int) {{ operation{i}(); }}\n"
            for i in range(count)
        )
        return f"""template <int Low, int High> __device__ void search(int index) {{
  constexpr int middle = (Low + High) / 2;
  index < middle ? search<Low, middle>(index) : search<middle, High>(index);
}}
{leaves}#define perform search<0, {count}>"""

    return collectives(scale, edit, search)


def openmp(scale: int, edit: int) -> Sources:
    """300 target regions: mostly plain loops, with some reductions and generic regions."""
    random = Random(1)
    header = "#pragma omp declare target\ndouble blend(double, double);\n#pragma omp end declare target\n"
    sources = {
        "blend.h": header,
        "blend.cpp": '#include "blend.h"\ndouble blend(double a, double b) { return a * b / (1 + a * a); }\n',
        "main.cpp": EMPTY_MAIN,
    }
    for n in range(10 * scale):
        text = '#include "blend.h"\n'
        for k in range(30):
            weight = random.uniform(0.1, 0.9) + (edit if (n, k) == (1, 2) else 0)
            term = f"blend(from[i - 1], from[i + 1]) * {weight:.4f}"
            loop = f"for (int i = 1; i < n - 1; i++) to[i] += {term};"
            combined = "#pragma omp target teams distribute parallel for is_device_ptr(from, to)"
            if k % 10 == 8:
                region = f"{combined} reduction(+ : sum)\n  {loop.replace('to[i]', 'sum')}"
            elif k % 10 == 9:
                region = "#pragma omp target is_device_ptr(from, to)\n  {\n    to[0] = from[n - 1];\n"
                region += f"#pragma omp parallel for\n    {loop}\n  }}"
            else:
                region = f"{combined}\n  {loop}"
            text += f"double region{n}_{k}(double* from, double* to, int n) {{\n  double sum = 0;\n"
            text += f"{region}\n  return sum;\n}}\n"
        sources[f"regions{n:03}.cpp"] = text
    return sources


def one_liners(stem: str, files: int, kernel: Callable[[int], str]) -> Sources:
    """Each file has 500."""
    sources = {f"{stem}{n:03}.hip": "".join(map(kernel, range(500 * n, 500 * n + 500))) for n in range(files)}
    return sources | {"main.hip": EMPTY_MAIN}


def many(scale: int, edit: int) -> Sources:
    """5,000 kernels of one line: the worst case, in which a unit's set-up is most of its cost."""

    def kernel(k: int) -> str:
        factor = k + 0.5 + 1e6 * edit * (k == 502)
        return f"__global__ void line{k}(float* p) {{ p[threadIdx.x] *= {factor}f; }}\n"

    return one_liners("lines", 10 * scale, kernel)


def apart(scale: int, edit: int) -> Sources:
    """10,000 kernels of one line. Each has an LDS array, which keeps it in a unit of its own."""

    def kernel(k: int) -> str:
        body = f"__shared__ volatile int row[64]; *p = row[threadIdx.x] + {k + 10**6 * edit * (k == 502)};"
        return f"__global__ void apart{k}(int* p) {{ {body} }}\n"

    return one_liners("apart", 20 * scale, kernel)


def attention(edit: int) -> str:
    """One file for HIP or CUDA, of 48 unrolled template kernels: its time is mostly device code's."""
    text = """template <int Head, int Rows, int Bias>
__global__ __launch_bounds__(128)
void attend(const float* q, const float* k, const float* v, float* out, int n) {
  __shared__ float keys[32][Head + 1], values[32][Head];
  float best[Rows], sum[Rows] = {}, mixed[Rows][Head / 8] = {};
  for (float& each : best) each = -1e30f;
  for (int first = 0; first < n; first += 32) {
    for (int i = threadIdx.x; i < 32 * Head; i += 128)
      keys[i / Head][i % Head] = k[first * Head + i], values[i / Head][i % Head] = v[first * Head + i];
    __syncthreads();
#pragma unroll
    for (int row = 0; row < Rows; row++) {
      float score = Bias;
#pragma unroll
      for (int d = 0; d < Head; d++)
        score += q[(blockIdx.x * Rows + row) * Head + d] * keys[threadIdx.x % 32][d];
      float top = fmaxf(best[row], score), shrink = expf(best[row] - top), weight = expf(score - top);
      best[row] = top, sum[row] = sum[row] * shrink + weight;
#pragma unroll
      for (int d = 0; d < Head / 8; d++)
        mixed[row][d] = mixed[row][d] * shrink + weight * values[threadIdx.x % 32][8 * d + threadIdx.x / 16];
    }
    __syncthreads();
  }
#pragma unroll
  for (int row = 0; row < Rows; row++)
#pragma unroll
    for (int d = 0; d < Head / 8; d++) out[(row * Head + d) * 128 + threadIdx.x] = mixed[row][d] / sum[row];
}
"""
    shapes = [(head, rows) for head in (32, 48, 64, 80, 96, 128) for rows in range(1, 9)]
    for number, (head, rows) in enumerate(shapes):
        arguments = f"{head}, {rows}, {100 * edit if number == 19 else 0}"
        text += f"template __global__ void attend<{arguments}>({'const float*, ' * 3}float*, int);\n"
    return text


WORKLOADS = {workload.__name__: workload for workload in (prim, solver, dispatch, tree, openmp, many, apart)}
