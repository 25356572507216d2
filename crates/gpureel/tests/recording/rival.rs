//! A profiler that is linked to CUPTI reaches its own copy through our stand-in for `cuptiSubscribe`.

use std::fs;

use crate::harness::*;

/// Takes the place of a CUPTI, of which only the linking matters here.
const LIBRARY: &str = "int cuptiSubscribe(int *a, int *b, int *c) { return RELEASE + *a + *b + *c; }";
const PROFILER: &str = "int cuptiSubscribe(int *, int *, int *);
    int profile(void) { int a = 100, b = 2000, c = 30000; return cuptiSubscribe(&a, &b, &c); }";
/// Loads profilers as Python does, the last where all can see it, and then calls each.
const HOST: &str = r#"#include <dlfcn.h>
    #include <stdio.h>
    int main(int argc, char **argv) {
      void *loaded[8];
      for (int i = 1; i < argc; i++) loaded[i] = dlopen(argv[i], RTLD_NOW | (i == argc - 1 ? RTLD_GLOBAL : 0));
      for (int i = 1; i < argc; i++) printf("%d\n", ((int (*)(void))dlsym(loaded[i], "profile"))());
      return dlerror() != NULL;
    }"#;

#[test]
fn each_profiler_gets_the_answer_of_the_cupti_that_it_links_to() {
    let site = Site::new();
    let cc = |source: &str, flags: &str| {
        fs::write(site.path("source.c"), source).unwrap();
        run(site.program("cc").arg("source.c").args(flags.split(' '))).expect_status(0);
    };
    for release in [12, 13] {
        cc(LIBRARY, &format!("-shared -fPIC -DRELEASE={release} -o libtool{release}.so"));
        cc(PROFILER, &format!("-shared -fPIC ./libtool{release}.so -o profiler{release}.so"));
    }
    cc(HOST, "-ldl -o host");
    let ended = run(&mut site.gpureel("trace ./host ./profiler12.so ./profiler13.so")).expect_status(0);
    assert_eq!(ended.stdout, "32112\n32113\n");
    ended.says_only(&["nothing was recorded"]);
}
