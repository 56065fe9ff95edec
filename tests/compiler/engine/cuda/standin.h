// Enough of CUDA C for g++ to run generated kernels, a thread at a time.
//
// A thread runs until it ends or meets a barrier. Launches take blocks and threads forwards and
// backwards by turns, so that a kernel which depends on their order is likely to go wrong.

#include <setjmp.h>
#include <ucontext.h>

extern "C" {
#define UNARY(name) float name##f(float); double name(double);
#define BINARY(name) float name##f(float, float); double name(double, double);
UNARY(sqrt) UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(fabs) BINARY(fmod)
float fmaf(float, float, float);
}

#define __device__ static
#define __forceinline__ inline
#define __global__
#define __launch_bounds__(threads)
#define __shared__ static
#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __float_as_uint(x) __builtin_bit_cast(unsigned, x)
#define __double_as_longlong(x) __builtin_bit_cast(long long, x)
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))

static struct { unsigned x; } blockIdx, threadIdx;

namespace standin {

enum { MOST_THREADS = 1024, STACK_BYTES = 1 << 16 };

static jmp_buf scheduler, paused[MOST_THREADS];
static void (*kernel)(void**);
static void** arguments;
static unsigned fibers, ended;

static void yield() {
  if (!_setjmp(paused[threadIdx.x])) _longjmp(scheduler, 1);
}

static void fiber() {
  for (yield();; yield()) kernel(arguments), ++ended;
}

__attribute__((noinline)) static void resume() {
  if (!_setjmp(scheduler)) _longjmp(paused[threadIdx.x], 1);
}

__attribute__((noinline)) static void add_fiber() {
  static char stacks[MOST_THREADS][STACK_BYTES];
  static ucontext_t context;
  threadIdx.x = fibers++;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stacks[threadIdx.x], .ss_size = STACK_BYTES};
  makecontext(&context, fiber, 0);
  if (!_setjmp(scheduler)) setcontext(&context);
}

// False if some threads of a block ended while others waited at a barrier.
extern "C" bool launch(void (*code)(void**), void** args, unsigned blocks, unsigned threads, bool barriers,
                       bool backwards) {
  kernel = code, arguments = args;
  while (barriers && fibers < threads) add_fiber();
  for (unsigned block = 0; block < blocks; ++block) {
    blockIdx.x = backwards ? blocks - 1 - block : block;
    for (ended = 0; !ended;)
      for (unsigned thread = 0; thread < threads; ++thread) {
        threadIdx.x = backwards ? threads - 1 - thread : thread;
        if (barriers) resume();
        else kernel(arguments), ++ended;
      }
    if (ended != threads) return false;
  }
  return true;
}

}  // namespace standin

#define __syncthreads standin::yield
