// The plainest way to time a blocking copy of four bytes to GPU 0: loop LIBAMDHIP64 SAMPLES
// It prints the microseconds of each sample.

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { kBytes = 4, kBufferBytes = 4096, kCopyDefault = 4 };

static double now_us(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)(time.tv_sec % 100000) * 1e6 + (double)time.tv_nsec / 1e3;
}

int main(int count, char **arguments) {
  void *hip = count == 3 ? dlopen(arguments[1], RTLD_NOW) : NULL;
  if (hip == NULL)
    return 2;
  int (*allocate)(void **, size_t) = dlsym(hip, "hipMalloc");
  int (*allocate_pinned)(void **, size_t, unsigned) = dlsym(hip, "hipHostMalloc");
  int (*copy)(void *, const void *, size_t, int) = dlsym(hip, "hipMemcpy");
  void *to = NULL, *from = NULL;
  if (allocate(&to, kBufferBytes) != 0 || allocate_pinned(&from, kBufferBytes, 0) != 0)
    return 1;
  const long samples = strtol(arguments[2], NULL, 10);
  double *spans = calloc(samples, sizeof *spans);
  int status = spans == NULL;
  for (long sample = 0; sample < samples && status == 0; sample++) {
    const double began = now_us();
    status = copy(to, from, kBytes, kCopyDefault);
    spans[sample] = now_us() - began;
  }
  for (long sample = 0; sample < samples && status == 0; sample++)
    printf("%.3f\n", spans[sample]);
  free(spans);
  return status != 0;
}
