// Lists each call of a driver's function in the file that STANDIN_TALLY names. The compiler adds the hooks below to
// every function of a stand-in, so none can be forgotten.
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <fcntl.h>

// The C library has hooks of these names that do nothing, and would be found before ours.
#define HOOK(name) __asm__("__cyg_profile_func_" #name) __attribute__((visibility("hidden")))

void on_entry(void *function, void *caller) HOOK(enter);
void on_exit_from(void *function, void *caller) HOOK(exit);

void on_entry(void *function, void *) {
  static const char *const path = getenv("STANDIN_TALLY");
  static const int tally = path != nullptr ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644) : -1;
  Dl_info symbol;
  // Only a driver's functions are exported under C names.
  if (tally < 0 || dladdr(function, &symbol) == 0 || symbol.dli_saddr != function || symbol.dli_sname[0] == '_')
    return;
  // Unbuffered, because workers end by SIGKILL.
  dprintf(tally, "%s\n", symbol.dli_sname);
}

void on_exit_from(void *, void *) {}
