struct Cell {
  int mass;
  Cell* next;
};
enum class Phase { solid, liquid };
extern __device__ Cell origin;
inline __device__ int weigh(const Cell& cell, Phase phase) {
  static int calls;
  return cell.mass * (phase == Phase::solid ? 2 : 3) + ++calls;
}
__device__ int lift(int);
