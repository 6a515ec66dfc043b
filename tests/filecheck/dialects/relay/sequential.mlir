// RUN: ROUNDTRIP

func.func @scatter(%x: !relay.tensor<2x(N)xf32>, %i: !relay.tensor<3x4xi32>, %u: !relay.tensor<2x3x4xf32>) {
  // CHECK: relay.scatter %x, %i, %u kind "replace" axis 1 : !relay.tensor<2x(N)xf32>
  %a = relay.scatter %x, %i, %u kind "replace" axis 1 : !relay.tensor<2x(N)xf32>
  // CHECK: relay.scatter %x, %i, %u kind "sum" axis 1 checked : !relay.tensor<2x(N)xf32>
  %b = relay.scatter %x, %i, %u kind "sum" axis 1 checked : !relay.tensor<2x(N)xf32>
  func.return
}

func.func @sequential(%x: !relay.tensor<2x(N)x4xf32>, %m: !relay.tensor<5x3x3xf64>, %s: !relay.tensor<2x3x(N)xf32>, %e: !relay.tensor<2x3x(N)xi1>, %t: !relay.tensor<f32>) {
  // CHECK: relay.cumulative %x kind "prod" axis 1 exclusive reverse : !relay.tensor<2x(N)x4xf32>
  %a = relay.cumulative %x kind "prod" axis 1 exclusive reverse : !relay.tensor<2x(N)x4xf32>
  // CHECK: relay.argsort %x descending : !relay.tensor<2x7xi64>
  %b = relay.argsort %x descending : !relay.tensor<2x7xi64>
  // CHECK: relay.suppress %x, %s, %e, %t : !relay.tensor<2x3x10xi64>
  %c = relay.suppress %x, %s, %e, %t : !relay.tensor<2x3x10xi64>
  // CHECK: relay.determinant %m : !relay.tensor<5xf64>
  %d = relay.determinant %m : !relay.tensor<5xf64>
  func.return
}
