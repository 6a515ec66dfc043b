// RUN: ROUNDTRIP

// CHECK-LABEL: func.func @sizes(
// CHECK-NEXT: relay.require N < 513 and M >= 1 "too long"
// CHECK-NEXT: %sizes = relay.sizes values [N, M * 2 + 1, 3] : !relay.tensor<3xi64>
// CHECK-NEXT: %iota = relay.iota : !relay.tensor<(N + 1)xi64>
// CHECK-NEXT: %last = relay.slice %x starts [0, M - 1] steps [1, 1] : !relay.tensor<(N)x1xf32>
// CHECK-NEXT: %pad = relay.pad %x, %fill before [0, N] after [512 - N, 0] mode "constant" : !relay.tensor<512x(M + N)xf32>
// CHECK-NEXT: %fixed = relay.slice %pad starts [1, 0] steps [1, 1] : !relay.tensor<2x1xf32>
func.func @sizes(%x: !relay.tensor<(N)x(M)xf32>, %fill: !relay.tensor<f32>) {
  relay.require N <= 512 and M > 0 "too long"
  %sizes = relay.sizes values [N, 2 * M + 1, 3] : !relay.tensor<3xi64>
  %iota = relay.iota : !relay.tensor<(N + 1)xi64>
  %last = relay.slice %x starts [0, M - 1] steps [1, 1] : !relay.tensor<(N)x1xf32>
  %pad = relay.pad %x, %fill before [0, N] after [512 - N, 0] mode "constant" : !relay.tensor<512x(M + N)xf32>
  %fixed = "relay.slice"(%pad) <{starts = #relay.ints<1, 0>, steps = #relay.ints<1, 1>}> : (!relay.tensor<512x(M + N)xf32>) -> !relay.tensor<2x1xf32>
  func.return
}
