#include <mutex>
#include <pthread.h>
#include <semaphore.h>
#include <shared_mutex>
#include <thread>
template <class F, class G> static void in_turn(F first, G second) { first(); std::thread(second).join(); }
template <class A, class B> static void nest(A &a, B &b) { std::lock_guard<A> one(a); std::lock_guard<B> other(b); }
using Reader = std::shared_lock<std::shared_mutex>;

void test_cycle_of_two() { std::mutex a, b; in_turn([&] { nest(a, b); }, [&] { nest(b, a); }); }
void test_cycle_with_a_reader() {
  std::shared_mutex a, b;
  in_turn([&] { Reader one(a), other(b); }, [&] { nest(b, a); });
}
void test_scoped_lock() {
  std::mutex a, b;
  in_turn([&] { std::scoped_lock both(a, b); }, [&] { std::scoped_lock both(b, a); });
}
void test_timed() {
  std::timed_mutex a, b;
  in_turn([&] { nest(a, b); }, [&] { b.lock(); if (a.try_lock_for(std::chrono::seconds(1))) a.unlock(); b.unlock(); });
}
void test_readers() {
  std::shared_mutex a, b;
  in_turn([&] { Reader one(a), other(b); }, [&] { Reader one(b), other(a); });
}
void test_recursive() {
  std::recursive_mutex a, b;
  auto again = [&] { a.lock(); nest(b, a); a.unlock(); };
  in_turn(again, again);
}
void test_semaphore_around_both() {
  std::mutex a, b;
  sem_t outer;
  sem_init(&outer, 0, 1);
  in_turn([&] { sem_wait(&outer), nest(a, b), sem_post(&outer); }, [&] { sem_wait(&outer), nest(b, a), sem_post(&outer); });
}
void test_made_anew() {
  pthread_mutex_t a, b;
  auto both = [](auto *x, auto *y) { pthread_mutex_lock(x), pthread_mutex_lock(y), pthread_mutex_unlock(y), pthread_mutex_unlock(x); };
  pthread_mutex_init(&a, nullptr), pthread_mutex_init(&b, nullptr);
  in_turn([&] { both(&a, &b), pthread_mutex_destroy(&a), pthread_mutex_init(&a, nullptr); }, [&] { both(&b, &a); });
}
void test_frame_used_again() {
  for (volatile int pass = 0; pass < 2; pass = pass + 1) {
    std::mutex a, b;
    if (pass == 0) nest(a, b); else std::thread([&] { nest(b, a); }).join();
  }
}
