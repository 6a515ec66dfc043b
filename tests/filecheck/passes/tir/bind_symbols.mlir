// RUN: DIAGNOSE -p tir-bind-symbols | filecheck %s
// RUN: DIAGNOSE -p tir-bind-symbols,tir-bind-symbols | filecheck %s

// Types keep their symbols.
// CHECK-LABEL: func.func @entry(
// CHECK-SAME: !tir.buffer<(N)xf32>, %{{[^ ,]+}}: f32, %[[N:[^ ,:]+]]: index, %[[K:[^ ,:]+]]: index) attributes {stepwell.symbols = ["N", "K"]}
// CHECK-NEXT: tir.for %[[I:[^ ,:]+]] in %[[K]] to %[[N]] {
// CHECK-NEXT: tir.store %{{[^ ,]+}}, %{{[^ ,]+}}[%[[N]] - %[[I]] - 1]
func.func @entry(%a: !tir.buffer<(N)xf32>, %v: f32) {
  tir.for %i in K to N {
    tir.store %v, %a[N - %i - 1]
  }
  func.return
}

// -----

// CHECK-LABEL: func.func @lane_is_no_symbol(
// CHECK-SAME: !tir.buffer<8xf32>) {
// CHECK-NEXT: tir.load %{{[^ ,]+}}[lane]
func.func @lane_is_no_symbol(%a: !tir.buffer<8xf32>) {
  %e = tir.load %a[lane] : vector<8xf32>
  func.return
}

// -----

// A private function takes only the symbols that it, or what it calls, computes with.
// CHECK-LABEL: func.func private @kernel(
// CHECK-SAME: !tir.buffer<(N)x(M)xf32>, %[[N:[^ ,:]+]]: index) attributes {stepwell.symbols = ["N"]}
// CHECK-NEXT: tir.load %{{[^ ,]+}}[%[[N]] - 1, 0]
// CHECK: func.func @caller(%[[A:[^ ,:]+]]: !tir.buffer<(N)x(M)xf32>, %[[COUNT:[^ ,:]+]]: index, %[[OWN:[^ ,:]+]]: index, %{{[^ ,]+}}: index)
// CHECK-NEXT: tir.call @kernel(%[[A]]) where [N = %[[OWN]]]
// CHECK-NEXT: tir.call @kernel(%[[A]]) where [N = %[[COUNT]] + 1]
// CHECK-NEXT: func.return
func.func private @kernel(%a: !tir.buffer<(N)x(M)xf32>) {
  %e = tir.load %a[N - 1, 0] : f32
  func.return
}
func.func @caller(%a: !tir.buffer<(N)x(M)xf32>, %count: index) {
  func.call @kernel(%a) : (!tir.buffer<(N)x(M)xf32>) -> ()
  tir.size "K" = %count
  tir.call @kernel(%a) where [N = K + 1, M = M]
  func.return
}
