// RUN: ROUNDTRIP
// RUN: sed 's/join %%a, %%b/join %%a, %%a/' %s | not stepwell-opt 2>&1 | filecheck %s --check-prefix=TWICE
// RUN: sed 's/join %%a, %%b/join %%a, %%x/' %s | not stepwell-opt 2>&1 | filecheck %s --check-prefix=INPUT
// RUN: sed 's/<1x/<2x/g' %s | not stepwell-opt 2>&1 | filecheck %s --check-prefix=STRIDED

// CHECK: %y = relay.join %a, %b axis 1 : !relay.tensor<1x8xf32>
// TWICE: relay.join: a part can be in only one place
// INPUT: relay.join: each part must be the result of a kernel or of another join; use relay.concat
// STRIDED: would not be one stretch of memory
func.func @f(%x: !relay.tensor<1x4xf32>) {
  %a = relay.exp %x : !relay.tensor<1x4xf32>
  %b = relay.relu %x : !relay.tensor<1x4xf32>
  %y = relay.join %a, %b axis 1 : !relay.tensor<1x8xf32>
  func.return
}
