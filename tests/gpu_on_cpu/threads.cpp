// A GPU's threads as fibers, one block at a time, for device code that is compiled for this CPU.
#include <setjmp.h>
#include <signal.h>
#include <ucontext.h>

#include <utility>
#include <vector>

namespace {

constexpr int WARP = 32, STACK_BYTES = 256 << 10, MOST_ARGUMENTS = 128;
constexpr int FAULTS[] = {SIGILL, SIGTRAP, SIGFPE, SIGSEGV, SIGBUS};

struct Thread {
  ucontext_t context;
  enum { READY, AT_BARRIER, AT_SHUFFLE, DONE } state;
  unsigned members, sent, received;
  int bits;
};

std::vector<Thread> threads;
ucontext_t scheduler;
int current, block[3], block_shape[3];
void (*kernel)();
const long long* arguments;

// Each argument is an integer or an address, and C lets a caller pass more than are taken.
template <std::size_t... K>
void call(std::index_sequence<K...>) {
  ((void (*)(decltype(K)...))kernel)(arguments[K]...);
}

void run_thread() {
  call(std::make_index_sequence<MOST_ARGUMENTS>());
  threads[current].state = Thread::DONE;
}

void wait(decltype(Thread::state) state) {
  threads[current].state = state;
  swapcontext(&threads[current].context, &scheduler);
}

// As on a GPU, it waits for every thread of its mask that has not returned.
bool finish_shuffle(int asking) {
  const int first = asking / WARP * WARP;
  const unsigned members = threads[asking].members;
  std::vector<int> present;
  for (int k = first; k < first + WARP && k < (int)threads.size(); ++k) {
    if (!(members >> (k - first) & 1) || threads[k].state == Thread::DONE) continue;
    if (threads[k].state != Thread::AT_SHUFFLE || threads[k].members != members) return false;
    present.push_back(k);
  }
  for (int k : present) {
    const int partner = k ^ threads[k].bits;
    const bool sends = partner < (int)threads.size() && members >> (partner - first) & 1;
    threads[k].received = sends ? threads[partner].sent : 0xdeadbeef;
    threads[k].state = Thread::READY;
  }
  return !present.empty();
}

// Each thread runs as far as it can before the next, so a missing barrier changes the result.
bool run_block() {
  static char stacks[1024][STACK_BYTES];
  const int count = threads.size();
  for (int k = 0; k < count; ++k) {
    ucontext_t* context = &threads[k].context;
    getcontext(context);
    context->uc_stack.ss_sp = stacks[k];
    context->uc_stack.ss_size = STACK_BYTES;
    context->uc_link = &scheduler;
    makecontext(context, run_thread, 0);
    threads[k].state = Thread::READY;
  }
  for (;;) {
    for (current = 0; current < count; ++current)
      if (threads[current].state == Thread::READY)
        swapcontext(&scheduler, &threads[current].context);
    int in_state[4] = {};
    for (int k = 0; k < count; ++k)
      if (threads[k].state == Thread::AT_SHUFFLE) finish_shuffle(k);
    for (const Thread& thread : threads) ++in_state[thread.state];
    if (in_state[Thread::READY]) continue;
    if (!in_state[Thread::AT_BARRIER] || in_state[Thread::AT_SHUFFLE])
      return in_state[Thread::DONE] == count;
    for (Thread& thread : threads)
      if (thread.state == Thread::AT_BARRIER) thread.state = Thread::READY;
  }
}

bool run_grid(const int grid[3]) {
  for (block[2] = 0; block[2] < grid[2]; ++block[2])
    for (block[1] = 0; block[1] < grid[1]; ++block[1])
      for (block[0] = 0; block[0] < grid[0]; ++block[0])
        if (!run_block()) return false;
  return true;
}

sigjmp_buf launcher;
void stop(int signal) { siglongjmp(launcher, signal); }

}  // namespace

extern "C" {

// 0, or the signal that stopped it, or -1 if the threads of a block wait for each other for ever.
int gpu_launch(void (*entry)(), const int grid[3], const int shape[3], const long long* values) {
  kernel = entry, arguments = values;
  for (int axis = 0; axis < 3; ++axis) block_shape[axis] = shape[axis];
  threads.resize(shape[0] * shape[1] * shape[2]);
  struct sigaction ours = {}, theirs[NSIG];
  ours.sa_handler = stop;
  for (int signal : FAULTS) sigaction(signal, &ours, &theirs[signal]);
  int outcome = sigsetjmp(launcher, 1);
  if (outcome == 0 && !run_grid(grid)) outcome = -1;
  for (int signal : FAULTS) sigaction(signal, &theirs[signal], nullptr);
  return outcome;
}

int gpu_ctaid_x() { return block[0]; }
int gpu_ctaid_y() { return block[1]; }
int gpu_ctaid_z() { return block[2]; }
int gpu_ntid_x() { return block_shape[0]; }
int gpu_ntid_y() { return block_shape[1]; }
int gpu_ntid_z() { return block_shape[2]; }
int gpu_tid_x() { return current % block_shape[0]; }
int gpu_tid_y() { return current / block_shape[0] % block_shape[1]; }
int gpu_tid_z() { return current / block_shape[0] / block_shape[1]; }
int gpu_laneid() { return current % WARP; }

void gpu_barrier(int) { wait(Thread::AT_BARRIER); }

unsigned gpu_shuffle(unsigned members, unsigned word, int bits, int) {
  Thread& thread = threads[current];
  thread.members = members, thread.sent = word, thread.bits = bits;
  wait(Thread::AT_SHUFFLE);
  return thread.received;
}
}
