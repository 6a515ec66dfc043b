// RUN: ROUNDTRIP

func.func @f(%x: !relay.tensor<2x5x3xf32>, %y: !relay.tensor<2x3x7xf32>, %v: !relay.tensor<2x5x4xf32>, %i: !relay.tensor<6xi64>) {
  // CHECK: relay.sin %x : !relay.tensor<2x5x3xf32>
  %a = relay.sin %x : !relay.tensor<2x5x3xf32>
  // CHECK: relay.cos %x : !relay.tensor<2x5x3xf32>
  %b = relay.cos %x : !relay.tensor<2x5x3xf32>
  // CHECK: relay.gelu %x tanh : !relay.tensor<2x5x3xf32>
  %c = relay.gelu %x tanh : !relay.tensor<2x5x3xf32>
  // CHECK: relay.normalize %x epsilon 1.0e-12 centre : !relay.tensor<2x5x3xf32>
  %d = relay.normalize %x epsilon 1.0e-12 centre : !relay.tensor<2x5x3xf32>
  // CHECK: relay.batch_matmul %x, %y width 8 : !relay.tensor<2x5x7xf32>
  %s = relay.batch_matmul %x, %y width 8 : !relay.tensor<2x5x7xf32>
  // CHECK: relay.attend %s, %v width 8 axes [1, 0, 2] nan_to_zero : !relay.tensor<7x2x4xf32>
  %e = relay.attend %s, %v width 8 axes [1, 0, 2] nan_to_zero : !relay.tensor<7x2x4xf32>
  // CHECK: relay.take %x, %i axis 1 checked : !relay.tensor<2x6x3xf32>
  %f = relay.take %x, %i axis 1 checked : !relay.tensor<2x6x3xf32>
  func.return
}
