//! What a checkout's path does not reach is shared with other checkouts, and what it reaches is not.

use crate::sandbox::{KERNEL, Sandbox, nvcc};

const CHECKOUTS: [&str; 2] = ["first", "a-second-one"];

#[test]
fn stages_that_the_path_does_not_reach_hit_in_another_checkout() {
    let host = "void fail(const char*, ...);\nvoid go(int* p) { assert(p); fail(\"%s\", __FILE__); k<<<1, 1>>>(p); }";
    for (code, stages) in [
        (format!("__global__ void k(int* p) {{ *p = 1; }}\n{host}"), ""),
        ("__global__ void k(int* p) { *p = 1; }\nconst char* name = __FILE__;".to_owned(), "cicc"),
        (format!("__global__ void k(int* p) {{ assert(p); }}\n{host}"), "cicc cicc-optimiser ptxas"),
        ("__global__ void k(int* p) { *p = sizeof(__FILE__); }".to_owned(), "cicc cicc-optimiser ptxas"),
    ] {
        let mut sandbox = Sandbox::new(&[(".git", ""), ("a.cu", &format!("#include <assert.h>\n{code}\n"))]);
        for checkout in CHECKOUTS {
            sandbox.move_to_clone(checkout);
            sandbox.set("CUBINET_VERIFY", if checkout == CHECKOUTS[0] { "0" } else { "1" });
            sandbox.stats();
            // As CMake does, by the source's full path.
            sandbox.ok(&format!("{} -arch=sm_80 -c {}", nvcc("12.9"), sandbox.path("a.cu").display()));
        }
        let mut ran = sandbox.stages_run();
        ran.retain(|stage| stage.starts_with("cicc") || stage == "ptxas");
        assert_eq!(ran.join(" "), stages, "{code}");
    }
}

#[test]
fn a_device_link_hits_in_another_folder_unless_it_records_its_own() {
    let (sandbox, nvcc) = (Sandbox::new(&[("a.cu", KERNEL)]), nvcc("12.9"));
    let architectures = "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_120,code=sm_120";
    sandbox
        .shell(&format!(
            "{nvcc} {architectures} -dc a.cu; for to in {}; do mkdir $to; cp a.o $to; done",
            CHECKOUTS.join(" ")
        ))
        .exits(0);
    // For sm_120, nvlink writes its `-L` folders into the code.
    for (flags, hits) in [
        ("-arch=sm_80 -L$PWD $PWD/a.o", 1),
        ("-arch=sm_120 -Xfatbin=-compress-all $PWD/a.o", 1),
        ("-arch=sm_120 -L$PWD a.o", 0),
        ("-arch=sm_120 -Xfatbin=-compress-all -L$PWD a.o", 0),
    ] {
        let link = format!("{nvcc} -dlink {flags} -o linked.o");
        sandbox.shell(&format!("cd {}; \"$CUBINET\" {link}", CHECKOUTS[0])).exits(0);
        let compare = format!("{link}; mv linked.o plain.o; \"$CUBINET\" {link}; cmp linked.o plain.o");
        sandbox.shell(&format!("cd {}; {compare}", CHECKOUTS[1])).exits(0);
        assert_eq!(sandbox.stats()["file_hits"], hits, "{flags}");
    }
    // Another object under the same name.
    sandbox.write("a.cu", &KERNEL.replace("1001", "1002"));
    let link = format!("{nvcc} -dlink -arch=sm_80 -L$PWD $PWD/a.o -o linked.o");
    let change = format!("cd {}; {nvcc} -arch=sm_80 -dc ../a.cu", CHECKOUTS[1]);
    sandbox
        .shell(&format!("{change}; {link}; mv linked.o plain.o; \"$CUBINET\" {link}; cmp linked.o plain.o"))
        .exits(0);
}

#[test]
fn a_device_link_stays_in_its_folder_if_it_compiles_or_a_file_points_there() {
    let (sandbox, nvcc) = (Sandbox::new(&[]), nvcc("12.9"));
    let [first, second] = CHECKOUTS;
    for checkout in CHECKOUTS {
        sandbox.write(&format!("{checkout}/a.cu"), "__global__ void k(int* p) { *p = sizeof(__FILE__); }");
        sandbox.write(&format!("{checkout}/objects"), &sandbox.path(first).join("a.o").display().to_string());
    }
    sandbox.write("b.cu", "__device__ int b;");
    let compile = format!("{nvcc} -arch=sm_80 -dc");
    sandbox
        .shell(&format!("{compile} b.cu; cd {first}; {compile} a.cu; cp a.o ../b.o ../{second}; cp ../b.o ."))
        .exits(0);
    for inputs in ["$PWD/a.cu", "b.o -Xnvlink --options-file=objects"] {
        for checkout in CHECKOUTS {
            sandbox
                .shell(&format!("cd {checkout}; \"$CUBINET\" {nvcc} -dlink -arch=sm_80 {inputs} -o linked.o"))
                .exits(0);
        }
        assert_eq!(sandbox.stats()["file_hits"], 0, "{inputs}");
    }
}

#[test]
fn of_equal_headers_times_only_their_equality_counts() {
    let header = "# pragma\tonce\n+ 1\n";
    let source = "int count = 0\n#include \"x.h\"\n#include \"y.h\"\n;";
    let mut sandbox = Sandbox::new(&[("a.c", source), ("x.h", header), ("y.h", header)]);
    sandbox.set("CUBINET_REMOTE_CACHE", format!("file://{}", sandbox.beside("share").display()));
    sandbox.set("CUBINET_REMOTE_WRITE", "1");
    for (machine, change, hits) in [
        ("one", "ln -f x.h y.h", 0),
        ("one", "rm y.h; cp x.h y.h; touch -d @1000 x.h; touch -d @2000 y.h", 0),
        ("one", "touch -d @3000 x.h y.h", 1),
        ("two", "touch -d @5000 x.h; touch -d @4000 y.h", 1),
        ("two", "touch -d @6000 x.h y.h", 1),
    ] {
        sandbox.set("CUBINET_CACHE_DIR", sandbox.beside(machine));
        let compare = "gcc -c a.c -o plain.o; \"$CUBINET\" gcc -c a.c; cmp a.o plain.o";
        sandbox.shell(&format!("{change}; {compare}")).exits(0);
        sandbox.ok("cache upload");
        assert_eq!(sandbox.stats()["file_hits"], hits, "{change}");
    }
    // A call that is cached whole.
    let compile = format!("{} -arch=sm_80 -MD -c a.c -o a.o", nvcc("12.9"));
    for change in ["true", "touch y.h"] {
        sandbox
            .shell(&format!("{change}; {compile}; mv a.o plain.o; \"$CUBINET\" {compile}; cmp a.o plain.o"))
            .exits(0);
    }
}
