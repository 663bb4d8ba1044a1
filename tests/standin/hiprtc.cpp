// A stand-in for libhiprtc, of which no header is at hand. The real one is called in tests of its own.
#include <cstring>
#include <dlfcn.h>

#include "gpu.h"

using namespace standin;

extern "C" {

int hiprtcCreateProgram(Program **program, const char *source, const char *, int, const char **, const char **) {
  // By its bare name, as the real one does.
  if (dlopen("libamd_comgr.so.3", RTLD_NOW) == nullptr)
    return 11;
  *program = new Program{source, "", ""};
  return 0;
}

int hiprtcCompileProgram(Program *program, int, const char **options) {
  log(std::string("hiprtcCompileProgram ") + options[0]);
  program->code = compile(program->source, &program->errors);
  return program->code.empty() ? 6 : 0;
}

int hiprtcGetProgramLogSize(Program *program, size_t *size) { return *size = program->errors.size() + 1, 0; }

int hiprtcGetProgramLog(Program *program, char *text) {
  return memcpy(text, program->errors.c_str(), program->errors.size() + 1), 0;
}

int hiprtcGetCodeSize(Program *program, size_t *size) { return *size = program->code.size() + 1, 0; }

int hiprtcGetCode(Program *program, char *code) {
  return memcpy(code, program->code.c_str(), program->code.size() + 1), 0;
}

int hiprtcDestroyProgram(Program **program) { return delete *program, 0; }
}
