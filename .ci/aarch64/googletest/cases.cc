// Each case depends on something that differs by processor. Its suite's name is its right verdict.
#include <atomic>
#include <cstdio>
#include <cstring>
#include <gtest/gtest.h>
#include <mutex>

static std::atomic<int> last;
static char text[64];

TEST(Race, LostUpdate) {
  int before = last.load();
  EXPECT_EQ(last.exchange(before + 1), before);
}

TEST(Race, InMemcpy) { std::memcpy(text, "some text", 10); }

// The string is the first argument that no register is left for.
TEST(Race, InAVariadicCall) {
  static char name[] = "a name";
  static std::mutex only_for_writers;
  char line[200];
  std::snprintf(line, sizeof line, "%d %d %f %d %Lf %d %d %s", 1, 2, 0.5, 3, 0.5L, 4, 5, name);
  std::lock_guard<std::mutex> held(only_for_writers);
  name[0] = 'a';
}

TEST(Pass, UnderALock) {
  static std::mutex lock;
  static char own[64];
  std::lock_guard<std::mutex> held(lock);
  std::snprintf(own, sizeof own, "%d %.1f %s", 1, 2.5, "three");
  EXPECT_STREQ(own, "1 2.5 three");
}

TEST(Pass, WideAtomics) {
  const __int128 high = static_cast<__int128>(3) << 64;
  __int128 wide = 0, expected = high + 5;
  __atomic_store_n(&wide, high + 1, __ATOMIC_RELAXED);
  EXPECT_TRUE(__atomic_fetch_add(&wide, 4, __ATOMIC_SEQ_CST) == high + 1);
  EXPECT_TRUE(__atomic_compare_exchange_n(&wide, &expected, 2 * high + 7, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
  EXPECT_TRUE(__atomic_load_n(&wide, __ATOMIC_ACQUIRE) == 2 * high + 7);
}
