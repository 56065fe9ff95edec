// What every generated kernel may use. It includes nothing, so that NVRTC needs no toolkit headers.

typedef signed char int8;
typedef short int16;
typedef int int32;
typedef long long int64;
typedef unsigned char uint8;
typedef unsigned short uint16;
typedef unsigned int uint32;
typedef unsigned long long uint64;

#define HELPER __device__ __forceinline__

// Half types are 16 bits in memory, and floats in registers.

HELPER float from_float16(uint16 bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

HELPER uint16 to_float16(float x) {
  uint16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

HELPER float from_bfloat16(uint16 bits) { return __uint_as_float((uint32)bits << 16); }

HELPER uint16 to_bfloat16(float x) {
  const uint32 bits = __float_as_uint(x);
  return x != x ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// Operations that C defines otherwise than NumPy does, or not at all.

template <class T> HELPER T larger(T x, T y) { return x != x || x > y ? x : y; }

template <class T> HELPER T smaller(T x, T y) { return x != x || x < y ? x : y; }

template <class T> HELPER bool is_minus_one(T x) { return x < 0 && x == (T)-1; }

template <class T> HELPER T quotient(T x, T y) {
  return y == 0 ? (T)0 : is_minus_one(y) ? (T)(0 - (uint64)x) : (T)(x / y);
}

template <class T> HELPER T left_over(T x, T y) { return y == 0 || is_minus_one(y) ? (T)0 : (T)(x % y); }

template <class T> HELPER T shifted(T x, T bits) {
  return (uint64)bits < 8 * sizeof(T) ? (T)(x >> bits) : x < 0 ? (T)-1 : (T)0;
}

template <class T> HELPER T whole_power(T x, T exponent) {
  uint64 power = 1;
  for (uint64 square = x; exponent > 0; exponent >>= 1, square *= square)
    if (exponent & 1) power *= square;
  return (T)power;
}

template <class T, class F> HELPER T saturated(F x, T low, T high) {
  return x != x ? (T)0 : x >= (F)high ? high : x <= (F)low ? low : (T)x;
}

// A candidate of argmax or argmin, or none if `place` is negative. NaN wins, and then the first of equals.

template <class T> struct Ranked {
  T value;
  int64 place;
};

template <bool LARGEST, class T> HELPER Ranked<T> winner(Ranked<T> a, Ranked<T> b) {
  if (a.place < 0 || b.place < 0) return a.place < 0 ? b : a;
  const Ranked<T> early = a.place < b.place ? a : b, late = a.place < b.place ? b : a;
  const bool holds = LARGEST ? early.value >= late.value : early.value <= late.value;
  return holds || early.value != early.value ? early : late;
}

// Sorted keys, among which NaN comes last.

template <class T> HELPER bool precedes(T x, T y) { return x < y || (x == x && y != y); }

// The place in keys[low..high) before all that equal `key`, or with `after`, behind them.
template <class T> HELPER int64 bisect(const T* keys, int64 low, int64 high, T key, bool after) {
  while (low < high) {
    const int64 middle = (low + high) / 2;
    if (after ? !precedes(key, keys[middle]) : precedes(keys[middle], key)) low = middle + 1;
    else high = middle;
  }
  return low;
}
