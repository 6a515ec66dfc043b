// RUN: DIAGNOSE | filecheck %s

// Line numbers count from the top of the file.
// CHECK: error: {{.*}}text.mlir:6:3: relay.exp:
func.func @f(%x: !relay.tensor<2xi32>) {
  %y = relay.exp %x : !relay.tensor<2xi32>
  func.return
}

// -----

// CHECK: error: {{.*}}text.mlir:14:3: relay.log:
func.func @f(%x: !relay.tensor<2xi32>) {
  %y = relay.log %x : !relay.tensor<2xi32>
  func.return
}

// -----

// CHECK: there is no op 'relay.rellu'{{.*}}relay.relu
func.func @f(%x: !relay.tensor<2xf32>) {
  %y = relay.rellu %x : !relay.tensor<2xf32>
  func.return
}

// -----

// CHECK: %late is not defined before this use
// CHECK-NEXT: %early = relay.relu %late
// CHECK-NEXT: ^
func.func @f(%x: !relay.tensor<2xf32>) {
  %early = relay.relu %late : !relay.tensor<2xf32>
  %late = relay.abs %x : !relay.tensor<2xf32>
  func.return
}

// -----

// CHECK: text.mlir is in IR format 2, and this Stepwell reads format 1; upgrade Stepwell
builtin.module attributes {stepwell.format = 2 : i64} {
}

// -----

// CHECK: builtin.module attributes {stepwell.format = 1 : i64}
builtin.module attributes {stepwell.format = 1 : i64} {
}
